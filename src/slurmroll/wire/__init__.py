"""How calls travel to the HTTP API. Apart from the client, so that `status` starts quickly."""
