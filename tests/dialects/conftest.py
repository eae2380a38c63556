from tests.support.aws import moto  # noqa: F401
