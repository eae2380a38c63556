"""Small text files from https:// and s3://."""

import http.client
import re
import ssl
import threading
import urllib.error
import urllib.request
from concurrent.futures import Future
from contextlib import closing
from typing import IO, Any
from urllib.parse import unquote, urlsplit

from slurmroll.aws.session import calling
from slurmroll.errors import Fault, PassingFault
from slurmroll.site.model import Site

MAX_BYTES = 2**20
DEADLINE = 30.0

_PASSING_STATUS = (408, 429)


def shown_url(url: str) -> str:
    """Without a user, a password or a query, which holds the signature of a presigned URL."""
    shown = re.sub(r"(?s)(?<=://)[^/?#]*@|[?#].*", "", url)
    # A password with an unescaped /, ? or # in it reads as a port that is no number.
    return re.sub(r"(?s)(?<=://)[^/:\[]*:(?!\d+(/|$)).*", "...", shown)


def download(site: Site, url: str) -> str:
    fetch = {"https": _from_https, "s3": _from_s3}.get(url.partition("://")[0])
    if fetch is None:
        raise _failed(url, "only https:// and s3:// are supported")
    outcome: Future[bytes] = Future()

    def run() -> None:
        try:
            outcome.set_result(fetch(site, url))
        except Exception as error:
            outcome.set_exception(error)

    # Socket timeouts bound neither name resolution nor a server that sends a byte at a time.
    threading.Thread(target=run, daemon=True).start()
    try:
        return outcome.result(DEADLINE).decode("utf-8-sig")
    except TimeoutError:
        raise _failed(url, f"it took more than {DEADLINE:g} s", PassingFault) from None
    except UnicodeDecodeError:
        raise _failed(url, "it is not UTF-8 text") from None


def _from_s3(site: Site, url: str) -> bytes:
    bucket, _, key = url.removeprefix("s3://").partition("/")
    if "@" in bucket or "?" in key:
        raise _failed(url, "an s3:// URL takes no credentials and no query")
    with calling(site, "s3", f"download {shown_url(url)}") as client:
        found = client.get_object(Bucket=bucket, Key=key)
        with closing(found["Body"]) as body:
            return _limited(url, body, found["ContentLength"])


class _HttpsOnly(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *arguments: Any) -> urllib.request.Request | None:
        request = super().redirect_request(*arguments)
        return request if request and request.type == "https" else None


def _from_https(site: Site, url: str) -> bytes:
    try:
        parts = urlsplit(url)
        address = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        passwords = urllib.request.HTTPPasswordMgrWithPriorAuth()
        if parts.username:
            login = unquote(parts.username), unquote(parts.password or "")
            passwords.add_password(None, address, *login, is_authenticated=True)
        opener = urllib.request.build_opener(
            urllib.request.HTTPSHandler(context=ssl.create_default_context()),
            urllib.request.HTTPBasicAuthHandler(passwords),
            _HttpsOnly,
        )
        with opener.open(address, timeout=DEADLINE) as response:
            return _limited(url, response, response.length)
    except urllib.error.HTTPError as error:
        error.close()
        if 300 <= error.code < 400:
            raise _failed(url, "it redirects away from https://, or in a circle") from None
        kind = PassingFault if error.code >= 500 or error.code in _PASSING_STATUS else Fault
        raise _failed(url, f"the server answers with status {error.code}", kind) from None
    except OSError as error:
        cause = error.reason if isinstance(error, urllib.error.URLError) else error
        kind = Fault if isinstance(cause, ssl.SSLCertVerificationError) else PassingFault
        raise _failed(url, str(cause), kind) from None
    # The texts of these two may quote the URL.
    except (ValueError, http.client.InvalidURL):
        raise _failed(url, "it is not a valid URL") from None
    except http.client.HTTPException:
        raise _failed(url, "the server's answer is broken", PassingFault) from None


def _limited(url: str, body: IO[bytes], announced: int | None) -> bytes:
    if (announced or 0) > MAX_BYTES or len(data := body.read(MAX_BYTES + 1)) > MAX_BYTES:
        raise _failed(url, f"it is larger than {MAX_BYTES // 2**20} MiB")
    if len(data) < (announced or 0):
        raise _failed(url, "the connection ended before the file did", PassingFault)
    return data


def _failed(url: str, why: str, kind: type[Fault] = Fault) -> Fault:
    return kind("download_failed", f"cannot download {shown_url(url)}: {why}")
