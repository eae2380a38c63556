"""The pages, and the buttons on them."""

from collections.abc import Callable, Iterator
from typing import Any

from fastapi import FastAPI, Request
from starlette.responses import RedirectResponse, Response

from slurmroll.client import Client
from slurmroll.client.access import Scope
from slurmroll.client.clusters import ClusterStatus
from slurmroll.updates.status import Live
from slurmroll_apps.api.console.forgery import check_form
from slurmroll_apps.api.console.rendering import render, sections
from slurmroll_apps.api.console.sign_in import Field, own_page
from slurmroll_apps.api.console.timeline import timeline
from slurmroll_apps.api.gate import caller_of
from slurmroll_apps.cli.output import Line
from slurmroll_apps.cli.views.findings import error_lines, finding_lines
from slurmroll_apps.cli.views.live import daemon_alarms, hold_alarms
from slurmroll_apps.cli.views.plan import plan_lines
from slurmroll_apps.cli.views.status import headline

_PAGE_LENGTH = 15
_REVISIONS_SHOWN = 10
_NODES_SHOWN = 100

# Each is given the client, the names in its path, and the reason.
_BUTTONS: dict[str, Callable[..., Any]] = {
    "/clusters/{cluster}/pause": Client.pause,
    "/clusters/{cluster}/resume": lambda client, name, _: client.resume(name),
    "/updates/{update_id}/retry": lambda client, name, _: client.retry(name),
    "/updates/{update_id}/cancel": Client.cancel,
    "/updates/{update_id}/rollout/pause": Client.pause_rollout,
    "/updates/{update_id}/rollout/resume": lambda client, name, _: client.resume_rollout(name),
    "/updates/{update_id}/rollout/abort": Client.abort_rollout,
}


def add_pages(app: FastAPI, flower_url: str) -> None:
    @app.get("/", include_in_schema=False)
    def overview_page(request: Request, after: str | None = None) -> Response:
        client = caller_of(request).client
        clusters = [(each, list(_troubles(each))) for each in client.clusters()]
        clusters.sort(key=lambda pair: not pair[1])
        page = client.page(None, _PAGE_LENGTH, after)
        return render(request, "overview", clusters=clusters, page=page)

    @app.get("/clusters/{cluster}", include_in_schema=False)
    def cluster_page(request: Request, cluster: str, after: str | None = None) -> Response:
        client = caller_of(request).client
        live = client.live(cluster)
        return render(
            request,
            "cluster",
            cluster=cluster,
            live=live,
            alarms=_alarms(cluster, live),
            rollouts=client.rollouts(cluster),
            page=client.page(cluster, _PAGE_LENGTH, after),
            revisions=client.history(cluster)[::-1][:_REVISIONS_SHOWN],
        )

    @app.get("/clusters/{cluster}/health", include_in_schema=False)
    def health_page(request: Request, cluster: str) -> Response:
        health = caller_of(request).client.health(cluster)
        # One that counts as healthy may still be out of service, for a card or its quiet period.
        notable = [n for n in health.nodes if n.findings or n.doubts or n.phase or n.held]
        return render(
            request,
            "health",
            health=health,
            nodes=notable[:_NODES_SHOWN],
            hidden=len(notable[_NODES_SHOWN:]),
        )

    @app.get("/updates/{update_id}", include_in_schema=False)
    def update_page(request: Request, update_id: str) -> Response:
        client = caller_of(request).client
        status, log = client.status(update_id), client.logs(update_id)
        plan, plain = client.plan_of(update_id), status.model_dump(mode="json")
        return render(
            request,
            "update",
            update=status,
            headline=headline(plain),
            alarms=_alarms(status.cluster, status.live),
            cause=list(error_lines(plain["error"])) if status.error else [],
            warnings=list(finding_lines(plain["warnings"])),
            rows=timeline(status, log),
            rollouts=[client.rollout(update_id)] if status.rollout else [],
            plan=[part for part in sections(plan_lines(plan)) if part[0] != "Steps"]
            if plan
            else [],
            log=log,
            flower=flower_url.rstrip("/"),
        )

    for path, act in _BUTTONS.items():
        app.post(path, include_in_schema=False)(_button(act))


def page_of(request: Request) -> str:
    """The page that holds the button which was pressed."""
    return own_page("/".join(request.scope["path"].split("/")[:3]))


def _button(act: Callable[..., Any]) -> Callable[..., Response]:
    def press(request: Request, csrf: Field = "", reason: Field = "") -> Response:
        caller = caller_of(request)
        check_form(request, caller.credential, csrf)
        caller.token.check_scope(Scope.OPERATE)
        act(caller.client, *request.path_params.values(), reason)
        return RedirectResponse(page_of(request), 303)

    return press


def _troubles(cluster: ClusterStatus) -> Iterator[str]:
    yield from _alarms(cluster.name, cluster.live) if cluster.live else [cluster.unreadable]
    if cluster.halted_rollouts:
        yield "A rollout has halted."
    if cluster.breaker_open:
        yield "The breaker is open, so no node is repaired."


def _alarms(cluster: str, live: Live) -> list[str]:
    plain = live.model_dump(mode="json")
    lines: list[Line] = [*daemon_alarms(plain), *hold_alarms(cluster, plain)]
    return [line.text.removeprefix("!! ") for line in lines]
