"""Which revision a store's tables are at, and bringing them up to date.

The revision is kept in a table of our own. Up to revision 0004 it was in Alembic's default table,
which Prefect and many other programs use too, so that they could not share a database with us.
"""

from pathlib import Path

import sqlalchemy as sa

from kubetrial.store.tables import REVISION, metadata

VERSION_TABLE = "kubetrial_version"

_MIGRATION_LOCK = 0x6B75_6265  # any number that all of our processes agree on
_FIRST_TABLES = {"claims", "definitions", "experiments", "journal", "trials"}

_ours, _shared = (
    sa.Table(name, sa.MetaData(), sa.Column("version_num", sa.String(32), primary_key=True))
    for name in (VERSION_TABLE, "alembic_version")
)


class CannotUpgrade(Exception):
    """The tables must be left as they are. The message completes "the store ..."."""


def is_current(connection: sa.Connection) -> bool:
    if not sa.inspect(connection).has_table(VERSION_TABLE):
        return False
    return bool(connection.scalar(_ours.select()) == REVISION)


def upgrade(connection: sa.Connection) -> None:
    """Create or migrate the tables, within the caller's transaction."""
    from alembic import command, config, util  # slow to import, and rarely needed

    if connection.dialect.name == "postgresql":
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
    tables = set(sa.inspect(connection).get_table_names())
    new = VERSION_TABLE not in tables and not _move_revision(connection, tables)
    if new and (taken := sorted(tables & metadata.tables.keys())):
        raise CannotUpgrade(
            f"has another program's tables ({', '.join(taken)}); "
            "give kubetrial a database or a schema of its own"
        )
    settings = config.Config(attributes={"connection": connection})
    scripts = str(Path(__file__).parent / "migrations")
    settings.set_main_option("script_location", scripts.replace("%", "%%"))
    try:
        command.upgrade(settings, REVISION)
    except util.CommandError as error:
        raise CannotUpgrade("was written by a newer kubetrial; upgrade this one") from error


def _move_revision(connection: sa.Connection, tables: set[str]) -> bool:
    """Take our row out of Alembic's default table, if this is a store that has it there."""
    if not tables >= {*_FIRST_TABLES, _shared.name}:
        return False
    listed = connection.scalars(_shared.select()).all()
    revision = next((each for each in listed if len(each) == 4 and each.isdigit()), None)
    if revision is None:
        return False
    _ours.create(connection)
    connection.execute(_ours.insert().values(version_num=revision))
    connection.execute(_shared.delete().where(_shared.c.version_num == revision))
    if len(listed) == 1:
        _shared.drop(connection)
    return True
