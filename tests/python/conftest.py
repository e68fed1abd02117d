"""Ray reads these as it is imported. The second keeps its cluster on loopback, on Linux too."""

import os

os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
