"""Having the site's own Ansible evaluate an inventory. It runs as a subprocess, on the client."""
