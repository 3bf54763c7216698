"""The last section of every page: what made the result."""

import json
from collections.abc import Mapping
from typing import Any

from phenoz.report.page import Block, Listing, Section, Table


def provenance_section(summaries: Mapping[str, Mapping[str, Any]]) -> Section:
    """Show each named run's version, seed, input fingerprints and configuration."""
    blocks: list[Block] = []
    for name, summary in summaries.items():
        rows = [[f"{key} fingerprint", str(digest)] for key, digest in summary["inputs"].items()]
        rows = [["seed", str(summary["seed"])], *rows]
        header = ["phenoz version", summary["phenoz_version"]]
        blocks.append(Table(f"What made {name}.", header, rows, first_number=2))
        settings = json.dumps(summary["config"], indent=2, ensure_ascii=False)
        blocks.append(Listing(f"The configuration of {name}, less its defaults", settings))
    return Section("Provenance", blocks)
