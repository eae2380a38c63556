"""A vaulted inventory on real Slurm, watched from every place that an operator can see."""

import pytest

from tests.dialects.directories import write
from tests.dialects.inventories import vaulted
from tests.dialects.test_sealing import found_in
from tests.flower.server import FlowerServer
from tests.hosts.administrator import administrator_of
from tests.support.hosts import running_hosts
from tests.support.invariants import everything_in

KEY, VAULTED, INLINE = "a-munge-key-that-comes-out-of-a-vault", "vaulted.example", "typed-in-clear"
NO_NUMBER = "a-vaulted-word-that-slurm-will-quote"


@pytest.mark.long
def test_no_secret_is_in_redis_flower_logs_plans_or_diffs(tmp_path_factory, tmp_path, monkeypatch):
    password = write(tmp_path, {"password": "open sesame"}) / "password"
    vault = vaulted(f"domain: {VAULTED}\nword: {NO_NUMBER}\nopenhpc_munge_key: {KEY}\n", password)
    monkeypatch.setenv("ANSIBLE_VAULT_PASSWORD_FILE", str(password))
    with (
        running_hosts(tmp_path_factory, ["n1"]) as lab,
        administrator_of(lab, "inventory", ["n1"]) as admin,
        FlowerServer(admin.stack.url, tmp_path) as flower,
    ):
        stack, shown = admin.stack, []
        admin.apply()

        def submit(name, **settings):
            admin.layout.settings |= settings
            given = admin.written()
            write(given["config"], {"group_vars/control.yml": vault})
            shown.append(stack.client.plan(cluster="lab", **given))
            status = stack.submit(id=name, **given).wait(150)
            shown.extend([status, stack.client.logs(name), stack.client.plan_of(name)])
            return status

        assert submit("good", MailDomain="{{ domain }}", JobCompPass=INLINE).outcome == "applied"
        assert found_in(admin.slurm_conf_on("n1"), VAULTED, INLINE) == [VAULTED, INLINE]
        assert admin.key_on("n1") == KEY.encode()
        assert submit("bad", KillWait="{{ word }}").state == "refused"
        for conf in (lab[name].inside("/etc/slurm/slurm.conf") for name in ("head", "n1")):
            conf.write_text(f"{conf.read_text()}MinJobAge=99\n")
        shown += [stack.client.drift("lab"), stack.client.show("lab"), stack.client.history("lab")]
        flower.steps("good")

        places = {
            "answers": repr(shown),
            "Redis": everything_in(stack.raw_redis()),
            "Redis's files": repr(
                [path.read_bytes() for path in (stack.directory / "redis").rglob("*.aof")]
            ),
            "Flower": repr(flower.tasks()) + flower.log.read_text(),
            "log": stack.worker_log.read_text(),
        }

    assert "good" in places["Redis's files"]
    leaks = {name: found_in(text, KEY, VAULTED, INLINE, NO_NUMBER) for name, text in places.items()}
    assert not any(leaks.values()), leaks
