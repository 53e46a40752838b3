from mpi.conftest import _in_a_scratch_folder, pytest_collection_modifyitems, pytest_runtest_logreport  # noqa: F401
