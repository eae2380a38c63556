"""The environment's names for the HTTP API. Apart, so that looking at them loads nothing."""

API_URL_VARIABLE = "SLURMROLL_API_URL"
API_TOKEN_VARIABLE = "SLURMROLL_API_TOKEN"
