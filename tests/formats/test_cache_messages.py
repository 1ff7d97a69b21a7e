import pytest

from steadyrt.formats.builds.cache_messages import cache_rejections

INVALID = "Detected invalid timing cache, setup a local cache instead"


@pytest.mark.parametrize(
    "message",
    [
        "4: The timing cache will not be used!",
        "Error[4]: The timing cache will not be used!",
        "4: Timing cache header mismatch:Incoming ITimingCache: UUID = GPU-1, commit = 9a",
        "TimingCache creation failed",
        "Failed to create timingCache from a.cache!",
        "Failed to create ITimingCache from file a.cache",
        "IBuilderConfig setTimingCache failed",
        "IBuilderConfig#setTimingCache failed with timing cache from file a.cache",
    ],
)
def test_each_wording_of_a_rejection_is_returned_once(message):
    assert cache_rejections(["Loaded 5 timing cache entries.", message, message]) == [message]


def test_a_cache_that_is_used_or_new_is_not_rejected():
    messages = [
        "Could not read timing cache from: a. A new timing cache will be generated and written.",
        "Global timing cache in use. Profiling results in this builder pass will be stored.",
        "Local timing cache in use. Profiling results in this builder pass will not be stored.",
        "Deleting timing cache: 12 entries, served 3 hits since creation.",
    ]
    assert cache_rejections(messages) == []


def test_an_invalid_cache_counts_only_after_one_was_loaded():
    assert cache_rejections([INVALID]) == []
    assert cache_rejections(["Loaded 90 bytes of timing cache from a", INVALID]) == [INVALID]
