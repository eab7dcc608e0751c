"""The speeds that `gemmlib table --measure` found for a table entry's options on one GPU model."""

from dataclasses import asdict, replace
from pathlib import Path

from gemmlib import paths
from gemmlib.heuristics.table_entry import TableEntry, TileOption
from gemmlib.store import files


def _path(device: str, entry: TableEntry) -> Path:
    name = f"{entry.kernel.name}-{entry.arch}-{entry.dtype}-{entry.precision}.json"
    return paths.data_dir() / "table" / files.slug(device) / name


def save(device: str, entry: TableEntry, options: list[TileOption]) -> None:
    files.write(_path(device, entry), {"options": [asdict(option) for option in options]})


def load(device: str, entry: TableEntry) -> TableEntry | None:
    """The entry as measured on this GPU, if it has been.

    An option that the entry has gained since takes the speed of the measured one that it is most
    like in the shipped table.
    """
    path = _path(device, entry)
    if not path.exists():
        return None
    stored = files.read(path, "options")["options"]
    with files.parsing(path):
        speeds = {frozenset(each["tiles"].items()): float(each["speed"]) for each in stored}
    measured = [o for o in entry.options if frozenset(o.tiles.items()) in speeds]
    if not measured:
        return None

    def as_measured(option: TileOption) -> TileOption:
        nearest = min(measured, key=lambda o: (o is not option, abs(o.speed - option.speed)))
        return replace(option, speed=speeds[frozenset(nearest.tiles.items())])

    options = sorted(map(as_measured, entry.options), key=lambda option: -option.speed)
    return replace(entry, options=tuple(options), measured_on=device)
