"""Joins the sources of each folder into one unit for clang-tidy, with a database for the units."""

import json
import sys
from collections import defaultdict
from pathlib import Path


def main(database: Path, output: Path) -> None:
    root = Path.cwd()
    groups: dict[str, list[dict[str, str]]] = defaultdict(list)
    for entry in json.loads(database.read_text()):
        source = Path(entry["file"])
        if source.is_relative_to(root) and not source.is_relative_to(database.resolve().parent):
            groups["_".join(source.parent.relative_to(root).parts)].append(entry)

    units = []
    for name, entries in groups.items():
        unit = (output / f"{name}.cpp").resolve()
        unit.write_text("".join(f'#include "{entry["file"]}"\n' for entry in entries))
        command = entries[0]["command"].replace(entries[0]["file"], str(unit))
        units.append({"directory": entries[0]["directory"], "command": command, "file": str(unit)})
    (output / "compile_commands.json").write_text(json.dumps(units))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
