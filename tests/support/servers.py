"""Throw-away servers on loopback, started from the machine's own binaries."""

import getpass
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import zlib
from contextlib import ExitStack, closing, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import dj_database_url
import psycopg
import pytest

AS_ROOT = hasattr(os, "geteuid") and os.geteuid() == 0
SIGKILL = getattr(signal, "SIGKILL", signal.SIGTERM)


def missing(what):
    """A visible skip on a laptop, and a failure in CI."""
    if os.environ.get("CI"):
        pytest.fail(f"{what} is not installed", pytrace=False)
    pytest.skip(f"{what} is not installed")


def find_program(name):
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    folders = [os.environ.get("PATH", ""), "/usr/sbin", *map(str, debian)]
    return shutil.which(name, path=os.pathsep.join(folders))


def program(name):
    return find_program(name) or missing(name)


def free_port():
    """A port below the ephemeral range, so that no client takes it while its server is down."""
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", 10_000 + secrets.randbelow(20_000)))
            return probe.getsockname()[1]


def wait_for(condition, seconds=30, what="the condition"):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"{what} did not come about in {seconds} s"
        time.sleep(0.02)
    return result


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Server:
    account = None  # Who runs it when the tests run as root.
    crash_signal = signal.SIGTERM

    def __init__(self):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="snowflake-server-"))
        self.user = self.account if AS_ROOT else None
        if self.user:
            shutil.chown(self.folder, self.user)
        self.env = {}
        self.process = None

    def prepare(self, *command):
        subprocess.run(command, user=self.user, cwd=self.folder, check=True, capture_output=True)

    def create_data(self, program, initialize):
        """Copy a data folder that was made once, since making one takes seconds."""
        name = f"{program} {Path(program).stat().st_mtime} {self.user}"
        template = Path(tempfile.gettempdir(), f"snowflake-data-{zlib.crc32(name.encode())}")
        if template.exists():
            self.prepare("cp", "-a", template, "data")
            return
        initialize()
        (self.folder / "data/auto.cnf").unlink(missing_ok=True)  # It has MySQL's server_uuid.
        self.prepare("cp", "-a", "data", "template")
        with suppress(OSError):  # Another worker was quicker.
            (self.folder / "template").rename(template)

    def start(self):
        log = self.folder / "log"
        with log.open("a") as output:
            self.process = subprocess.Popen(
                self.command(),
                user=self.user,
                cwd=self.folder,
                env=os.environ | {"HOME": str(self.folder)} | self.env,
                stdout=output,
                stderr=output,
            )

        def up():
            assert self.process.poll() is None, log.read_text()
            return self.answers()

        wait_for(up, 60, type(self).__name__)

    def answers(self):
        return listening(self.port)

    def restart(self):
        self.process.terminate()
        self.process.wait(60)
        self.start()

    def crash(self):
        self.process.send_signal(self.crash_signal)
        self.process.wait(60)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exc_info):
        self.crash()
        shutil.rmtree(self.folder, ignore_errors=True)


class Sql:
    def sql(self, statement, database=None):
        with closing(self.connect(database)) as connection, connection.cursor() as cursor:
            cursor.execute(statement)
            return list(cursor.fetchall()) if cursor.description else None

    def answers(self):
        try:
            return self.sql("SELECT 1")
        except Exception:
            return False

    def new_database(self):
        name = f"snowflake_{secrets.token_hex(6)}"
        self.sql(f"CREATE DATABASE {name}")
        return self.settings | {"NAME": name}

    def drop_database(self, name):
        self.sql(f"DROP DATABASE IF EXISTS {name}")


class PostgresAt(Sql):
    """A server that is already running."""

    def __init__(self, url):
        self.settings = dj_database_url.parse(url)

    def connect(self, database=None):
        given = {
            key.lower(): self.settings.get(key) for key in ("HOST", "PORT", "USER", "PASSWORD")
        }
        given = {key: value for key, value in given.items() if value}
        return psycopg.connect(dbname=database or self.settings["NAME"], autocommit=True, **given)

    def drop_database(self, name):
        self.sql(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")

    @property
    def version(self):
        return int(self.sql("SHOW server_version_num")[0][0]) // 10_000


class Postgres(PostgresAt, Server):
    account = "postgres"
    crash_signal = signal.SIGQUIT  # An immediate shutdown: whatever is not flushed is lost.

    @staticmethod
    def installed():
        return find_program("initdb")

    @staticmethod
    def at(port):
        return PostgresAt(f"postgres://postgres@127.0.0.1:{port}/postgres")

    def __init__(self, *options, primary=None):
        """With a `primary`, this is a streaming standby of it."""
        self.binaries = Path(program("initdb")).resolve().parent
        Server.__init__(self)
        self.settings = self.at(self.port).settings
        self.options = ("listen_addresses=127.0.0.1", "unix_socket_directories=", *options)
        self._given = options
        if primary:
            address = f"postgres://postgres@127.0.0.1:{primary.port}?application_name=spare"
            self.prepare(self.binaries / "pg_basebackup", "-NRcfast", "-Ddata", "-d", address)
        else:
            initdb = self.binaries / "initdb"
            arguments = "-NU", "postgres", "-Atrust", "-EUTF8", "--no-locale", "data"
            self.create_data(initdb, lambda: self.prepare(initdb, *arguments))

    def standby(self):
        return Postgres(*self._given, primary=self)

    def fall_behind(self):
        """Stop receiving the primary's writes."""
        self.sql("ALTER SYSTEM SET primary_conninfo = ''")
        self.sql("SELECT pg_reload_conf()")
        wait_for(lambda: not self.sql("SELECT 1 FROM pg_stat_wal_receiver"))

    def promote(self):
        self.sql("SELECT pg_promote(false)")
        wait_for(lambda: self.sql("SELECT NOT pg_is_in_recovery()")[0][0])

    def dump(self, database):
        self.prepare(self.binaries / "pg_dump", "-Fc", "-fdump", self._url(database))

    def restore(self, database, how="--clean"):
        self.prepare(self.binaries / "pg_restore", how, "-d", self._url(database), "dump")

    def _url(self, database):
        return f"postgres://postgres@127.0.0.1:{self.port}/{database}"

    def command(self):
        options = [f"--{option}" for option in ("fsync=off", *self.options)]
        return [self.binaries / "postgres", "-D", "data", "-p", str(self.port), *options]


class MariaDBAt(Sql):
    """A server that is already running."""

    def __init__(self, port):
        self.settings = dj_database_url.parse(f"mysql://root@127.0.0.1:{port}/mysql")

    def connect(self, database=None):
        import MySQLdb

        port = self.settings["PORT"]
        return MySQLdb.connect(
            "127.0.0.1", "root", port=port, database=database or "mysql", autocommit=True
        )


class MariaDB(MariaDBAt, Server):
    account = "mysql"
    crash_signal = SIGKILL
    at = MariaDBAt

    FOLLOW = (
        "CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_USER = 'root', MASTER_PORT = {}, "
        "MASTER_LOG_FILE = '{}', MASTER_LOG_POS = {}"
    )
    LOG_POSITION = "SHOW MASTER STATUS"
    OWN_OPTIONS = ()

    @staticmethod
    def binary():
        return find_program("mariadbd")

    @classmethod
    def installed(cls):
        return cls.binary() and find_spec("MySQLdb")

    def __init__(self, *options):
        if not self.installed():
            missing(f"{type(self).__name__}, or its driver mysqlclient,")
        Server.__init__(self)
        MariaDBAt.__init__(self, self.port)
        self.options = ["--no-defaults", f"--datadir={self.folder}/data", f"--tmpdir={self.folder}"]
        self.options += ["--innodb-log-file-size=16M", *self.OWN_OPTIONS]
        self.create_data(self.binary(), self.initialize)
        self.options += options

    def initialize(self):
        install = program("mariadb-install-db")
        self.prepare(install, *self.options, "--auth-root-authentication-method=normal")

    def command(self):
        return [
            self.binary(),
            *self.options,
            f"--port={self.port}",
            f"--socket={self.folder}/socket",
            "--bind-address=127.0.0.1",
            "--character-set-server=utf8mb4",
            "--default-time-zone=+09:00",  # Anything that assumes UTC is then nine hours off.
        ]

    def follow(self, primary):
        """Replicate what the primary writes from now on."""
        self.sql(self.FOLLOW.format(primary.port, *primary.sql(self.LOG_POSITION)[0][:2]))
        self.sql("START REPLICA")

    def fall_behind(self):
        self.sql("STOP REPLICA")

    def promote(self):
        self.sql("RESET REPLICA ALL")

    def dump(self, database):
        self.prepare(program("mariadb-dump"), *self._address(), "--result-file=dump", database)

    def restore(self, database):
        self.prepare(program("mariadb"), *self._address(), "--execute=source dump", database)

    def _address(self):
        return "--no-defaults", "--host=127.0.0.1", f"--port={self.port}", "--user=root"

    def zone_loader(self):
        return program("mariadb-tzinfo-to-sql")

    def load_time_zone(self, name):
        command = [self.zone_loader(), f"/usr/share/zoneinfo/{name}", name]
        self.sql(subprocess.check_output(command, text=True))


class MySQL(MariaDB):
    FOLLOW = (
        "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_USER = 'root', "
        "SOURCE_PORT = {}, SOURCE_LOG_FILE = '{}', SOURCE_LOG_POS = {}"
    )
    LOG_POSITION = "SHOW BINARY LOG STATUS"
    OWN_OPTIONS = ("--loose-mysqlx=OFF", "--performance-schema=OFF")

    @staticmethod
    def binary():
        """MariaDB installs a mysqld too, as a link to its own program."""
        found = os.environ.get("MYSQLD") or find_program("mysqld")
        return found if found and Path(found).resolve().name == "mysqld" else None

    def zone_loader(self):
        return Path(self.binary()).with_name("mysql_tzinfo_to_sql")

    def initialize(self):
        self.prepare(self.binary(), *self.options, "--initialize-insecure", "--skip-log-bin")


class GaleraNode(MariaDB):
    def __init__(self, first=None):
        """Without `first`, it starts a cluster."""
        providers = list(Path("/usr/lib").glob("galera/libgalera_smm.so"))
        provider = providers[0] if providers else missing("Galera")
        super().__init__()
        self.address = f"127.0.0.1:{free_port()}"
        options = [f"gmcast.listen_addr=tcp://{self.address}", "gcache.size=16M"]
        options += [f"ist.recv_addr=127.0.0.1:{free_port()}", "evs.keepalive_period=PT0.5S"]
        options += ["evs.suspect_timeout=PT3S", "evs.inactive_timeout=PT4S"]
        self.options += [
            "--wsrep-on",
            "--binlog-format=ROW",
            "--innodb-autoinc-lock-mode=2",
            f"--wsrep-provider={provider}",
            f"--wsrep-provider-options={';'.join(options)}",
            f"--wsrep-node-address={self.address}",
            f"--wsrep-sst-receive-address=127.0.0.1:{free_port()}",
            f"--wsrep-cluster-address=gcomm://{first.address if first else ''}",
        ]

    def answers(self):
        return super().answers() and self.sql("SHOW STATUS LIKE 'wsrep_ready'")[0][1] == "ON"


class PgBouncer(PostgresAt, Server):
    """In transaction mode, by default with a single server connection for everybody."""

    account = "postgres"
    crash_signal = SIGKILL  # Under `make acceptance &` it inherits an ignored SIGQUIT.

    def __init__(self, target, size=1):
        Server.__init__(self)
        self.settings = target | {"HOST": "127.0.0.1", "PORT": self.port}
        (self.folder / "users").write_text('"{USER}" "{PASSWORD}"'.format(**target))
        (self.folder / "ini").write_text(
            "[databases]\n* = host={HOST} port={PORT}\n".format(**target)
            + f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\n"
            "unix_socket_dir =\nauth_type = trust\nauth_file = users\n"
            f"pool_mode = transaction\ndefault_pool_size = {size}\nmax_client_conn = 2000\n"
        )

    def command(self):
        return [program("pgbouncer"), "ini"]


class Redis(Server):
    def command(self):
        return [program("redis-server"), "--bind", "127.0.0.1", "--port", str(self.port)]


class Chrony(Server):
    """An NTP server that serves the machine's time. With -x it never touches the clock."""

    def __init__(self, stratum):
        super().__init__()
        self.address = f"127.0.0.1:{self.port}"
        self.lines = [f"port {self.port}", "bindaddress 127.0.0.1", "allow 127.0.0.1", "cmdport 0"]
        self.lines += ["bindcmdaddress /", f"pidfile {self.folder}/pid"]
        self.lines += [f"local stratum {stratum}"] if stratum else []

    def command(self):
        return [program("chronyd"), "-x", "-d", "-U", "-4", "-u", getpass.getuser(), *self.lines]

    def answers(self):
        import ntplib

        with suppress(ntplib.NTPException, OSError):
            return ntplib.NTPClient().request("127.0.0.1", port=self.port, timeout=0.2)


class FakeClock:
    """A wall clock for the processes that are started with `env`, by way of libfaketime."""

    def __init__(self, folder, seconds=0):
        libraries = sorted(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))
        self._file = folder / f"clock-{secrets.token_hex(4)}"
        self.env = {
            "LD_PRELOAD": str(libraries[0] if libraries else missing("faketime")),
            "FAKETIME_TIMESTAMP_FILE": str(self._file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",
        }
        self.set(seconds)

    def set(self, seconds):
        draft = self._file.with_suffix(".new")
        draft.write_text(f"{seconds:+f}\n")
        draft.replace(self._file)


@contextmanager
def citus_nodes(count):
    """Servers that have the extension, but are no cluster yet. No distribution packages it."""
    binaries = Path(program("initdb")).resolve().parent
    shared = subprocess.check_output([binaries / "pg_config", "--sharedir"], text=True).strip()
    if not Path(shared, "extension/citus.control").exists():
        pytest.skip("the PostgreSQL extension Citus is not installed")
    options = ["shared_preload_libraries=citus", "wal_level=logical"]
    options += ["citus.enable_statistics_collection=off"]
    with ExitStack() as stack:
        yield [stack.enter_context(Postgres(*options)) for _ in range(count)]


def join_citus(coordinator, *workers):
    for node in (coordinator, *workers):
        node.sql("CREATE EXTENSION IF NOT EXISTS citus")
    coordinator.sql(f"SELECT citus_set_coordinator_host('127.0.0.1', {coordinator.port})")
    for worker in workers:
        coordinator.sql(f"SELECT citus_add_node('127.0.0.1', {worker.port})")
