"""What a user's files contain."""

from msgspec import Struct

from steadyrt.records.file_run import ClockLog, FileRun
from steadyrt.records.layers import Layers, Profile
from steadyrt.records.record import Record


class Definition(Struct, frozen=True):
    name: str
    also: list[str]
    meaning: str
    clock: str | None = None
    versions: dict[str, str] = {}


class Explanation(Record, kw_only=True, tag="explain"):
    runs: list[FileRun] = []
    telemetry: list[ClockLog] = []
    profiles: list[Profile] = []
    builds: list[Layers] = []
    definitions: list[Definition] = []

    def include(self, other: "Explanation") -> None:
        self.runs += other.runs
        self.telemetry += other.telemetry
        self.profiles += other.profiles
        self.builds += other.builds
        self.findings += other.findings

    @property
    def is_empty(self) -> bool:
        return not (self.runs or self.telemetry or self.profiles or self.builds or self.definitions)
