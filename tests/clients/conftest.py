import os
from collections.abc import Iterator

import pytest
from serving import Server, serve

os.environ.update(OPENAI_API_KEY="unused", LANGSMITH_TRACING="false", HF_HUB_DISABLE_TELEMETRY="1")


@pytest.fixture(scope="session", params=[False, True], ids=["whole", "streamed"])
def streams_arguments(request: pytest.FixtureRequest) -> bool:
    return bool(request.param)


@pytest.fixture(scope="session")
def server(streams_arguments: bool) -> Iterator[Server]:
    """The limit is for the clients that set none."""
    flags = ["--default-max-tokens", "100", *["--stream-arguments"] * streams_arguments]
    with serve(*flags, model="smollm2-360m") as running:
        yield running
