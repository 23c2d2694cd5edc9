"""Run by Alembic, inside the transaction of `Database._migrate`."""

from alembic import context

context.configure(**context.config.attributes)
context.run_migrations()
