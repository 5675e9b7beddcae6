"""Packs the files listed in results/shipped.txt, and none of the user's own beside them."""

from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SHIPPED_LIST = "results/shipped.txt"


class ShippedFiles(BuildHookInterface):
    def initialize(self, version: str, build_data: dict) -> None:
        if version == "editable":  # reads them from the checkout
            return
        prefix = "benchmark/shipped/" if self.target_name == "wheel" else ""
        for name in [SHIPPED_LIST, *Path(self.root, SHIPPED_LIST).read_text().split()]:
            build_data["force_include"][name] = prefix + name
