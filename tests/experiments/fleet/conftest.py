from tests.store.conftest import postgres, postgres_url, url  # noqa: F401
