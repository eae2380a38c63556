"""Trying the accounting database's login before slurmdbd has to."""

from slurmroll.errors import Fault, PassingFault
from slurmroll.revision import Database

_PATIENCE = 10
_LOGIN_REFUSED = (1045, 1698)
_NO_RIGHTS = (1044, 1142, 1143)
_NO_SUCH_DATABASE_OR_TABLE = (1049, 1146)
# Too many connections, a shutdown, and the client's own errors about the connection.
_PASSING = (1040, 1053, 1203, 2002, 2003, 2006, 2013)
# Preparing one checks the right to run it, also in a database that does not exist yet.
_NEEDED = ("CREATE TABLE {} (n INT)", "SELECT n FROM {}", "INSERT INTO {} VALUES (0)")


def check_login(database: Database, password: str) -> None:
    try:
        import pymysql
    except ImportError:
        message = "cannot try the database's login without PyMySQL: pip install 'slurmroll[aws]'"
        raise Fault("pymysql_missing", message) from None

    table = f"`{database.name.replace('`', '``')}`.slurmroll_check"
    try:
        # With no TLS options, it uses TLS if the server offers it, as slurmdbd does.
        connection = pymysql.connect(
            host=database.host,
            port=database.port,
            user=database.user,
            password=password.encode(errors="surrogateescape"),  # a str would go as Latin-1
            connect_timeout=_PATIENCE,
            read_timeout=_PATIENCE,
            write_timeout=_PATIENCE,
        )
        with connection, connection.cursor() as cursor:
            for statement in _NEEDED:
                try:
                    cursor.execute("PREPARE never_run FROM %s", [statement.format(table)])
                except pymysql.MySQLError as error:
                    if error.args[0] not in _NO_SUCH_DATABASE_OR_TABLE:
                        raise
    except (pymysql.MySQLError, OSError) as error:
        raise _fault(database, error, password) from None


def _fault(database: Database, error: Exception, password: str) -> Fault:
    place = f"the database at {database.host}:{database.port}"
    number = error.args[0] if error.args else None
    if number in _LOGIN_REFUSED:
        message = f"{place} refuses {database.user} with the password in {database.password_secret}"
        return Fault("database_login_refused", message)
    if number in _NO_RIGHTS:
        message = f"at {place}, {database.user} may not create and write {database.name}"
        return Fault("database_rights_missing", f"{message}; grant it all rights there")
    cause = str(error.args[-1] if error.args else error)
    if password and password in cause:
        cause = f"error {number}"
    if number in _PASSING or isinstance(error, OSError):
        return PassingFault("database_unreachable", f"cannot reach {place}: {cause}")
    return Fault("database_failed", f"cannot log in to {place}: {cause}")
