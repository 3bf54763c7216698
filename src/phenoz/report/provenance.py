"""The last section of every page: what made the result."""

from collections.abc import Mapping
from typing import Any

import yaml

from phenoz.report.page import Block, Listing, Section, Table

#: The page wraps long lines itself. YAML would do so inside names.
NO_WRAP = 10**6


def provenance_section(summaries: Mapping[str, Mapping[str, Any]]) -> Section:
    """Show each named run's version, seed, input fingerprints and configuration."""
    blocks: list[Block] = []
    for name, summary in summaries.items():
        rows = [[f"{key} fingerprint", str(digest)] for key, digest in summary["inputs"].items()]
        rows = [["seed", str(summary["seed"])], *rows]
        header = ["phenoz version", summary["phenoz_version"]]
        blocks.append(Table(f"What made {name}.", header, rows, first_number=2))
        settings = yaml.safe_dump(
            summary["config"],
            default_flow_style=None,
            sort_keys=False,
            allow_unicode=True,
            width=NO_WRAP,
        )
        blocks.append(Listing(f"The configuration of {name}, without the defaults", settings))
    return Section("Provenance", blocks)
