"""Alembic's entry point. `Database` hands over a connection that already holds the lock."""

from alembic import context

from kubetrial.store.schema import VERSION_TABLE

context.configure(
    connection=context.config.attributes["connection"],
    transactional_ddl=True,
    version_table=VERSION_TABLE,
)
context.run_migrations()
