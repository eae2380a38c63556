"""Refusing forms that another site made a browser send."""

import hmac

from starlette.requests import Request

from slurmroll.errors import Refused


def proof_of(credential: str) -> str:
    """What each form carries. It follows from a cookie, which another site cannot read."""
    return hmac.new(credential.encode(), b"csrf", "sha256").hexdigest()


def check_form(request: Request, credential: str, proof: str) -> None:
    # Cookies ignore ports, so a neighbour on this host could plant one. Browsers say who sends.
    is_ours = request.headers.get("sec-fetch-site", "same-origin") == "same-origin"
    matches = hmac.compare_digest(proof_of(credential).encode(), proof.encode(errors="replace"))
    if not (is_ours and credential and matches):
        raise Refused("forbidden", "this form is out of date or not the console's: reload the page")
