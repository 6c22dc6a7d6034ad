import pytest

from vkengine import toolchain


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    """A cache in which nothing is installed. It shares the real one's downloads, to be quick."""
    downloads = toolchain.cache_dir() / "conda/downloads"
    downloads.mkdir(parents=True, exist_ok=True)
    cache = tmp_path / "cache"
    (cache / "conda").mkdir(parents=True)
    (cache / "conda/downloads").symlink_to(downloads)
    monkeypatch.setenv("VKENGINE_CACHE", str(cache))
    return cache
