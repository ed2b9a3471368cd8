"""Launchers for the programs that trimtab is compared with. You supply their binaries."""
