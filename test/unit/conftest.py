"""Fixtures that tests share. Helper functions are in support.py."""

import gc

import pytest

pytest.register_assert_rewrite("support")

from support import FIXTURES, require, require_driver  # noqa: E402

import clmlc  # noqa: E402


def pytest_itemcollected(item):
    """Building and running the C library under the sanitizers takes long."""
    if "sanitized" in item.fixturenames:
        item.add_marker("thorough")


def pytest_collection_finish():
    """The collector would otherwise scan every test and library again and again."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="session", autouse=True)
def isolated_caches(tmp_path_factory):
    """Keeps the tests, and the processes that they start, out of the user's caches."""
    home = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(home))
        patch.setenv("CLMLC_CACHE_DIR", str(home / "clmlc"))
        patch.setenv("ORT_DISABLE_TELEMETRY", "1")
        patch.delenv("CLMLC_CACHE_MIB", raising=False)
        patch.delenv("PYOPENCL_CTX", raising=False)
        yield home


@pytest.fixture(scope="session", params=["Intel", "Portable"])
def driver(request, isolated_caches):
    """Each CPU driver in turn, as a value for `device=`."""
    return require_driver(request.param)


@pytest.fixture(scope="session")
def default_driver(isolated_caches):
    """The driver that a session takes by default, as a value for `device=`."""
    from clmlc.runtime.devices.selection import select_device

    try:
        return select_device().platform.name
    except clmlc.Error as error:
        require(False, str(error))


@pytest.fixture(scope="session")
def runner(tmp_path_factory, default_driver):
    """The path of `clmlc-run`."""
    import exported

    def make(folder):
        exported.require_compiler("cc")
        artifact = FIXTURES / "release-0.1.0" / "cases" / "handwritten" / "model.clmlc"
        project = exported.export(folder / "a prôject", artifact)
        exported.cmake(project, folder / "build")

    return exported.built_once(tmp_path_factory, "runner", make) / "build" / "clmlc-run"


@pytest.fixture(scope="session")
def sanitized(tmp_path_factory, default_driver):
    """A folder whose `build` has `clmlc-run` and the C library's users, under the sanitizers."""
    import exported

    def make(folder):
        artifact = FIXTURES / "release-0.1.0" / "cases" / "handwritten" / "model.clmlc"
        project = exported.export(folder / "project", artifact)
        compiler = exported.require_compiler("clang")
        settings = {"CMAKE_C_COMPILER": compiler, "CMAKE_C_FLAGS": exported.SANITIZE}
        build = exported.cmake(project, folder / "build", CMAKE_BUILD_TYPE="Debug", **settings)
        for source in exported.LIBRARY_USERS:
            exported.succeed(
                *(compiler, *exported.SANITIZE.split(), f"-I{project / 'include'}"),
                *(source, build / "libclmlc.a", "-ldl", "-o", build / source.stem),
            )

    return exported.built_once(tmp_path_factory, "sanitized", make)
