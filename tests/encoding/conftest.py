from tests.tables.conftest import read, save

__all__ = ["read", "save"]
