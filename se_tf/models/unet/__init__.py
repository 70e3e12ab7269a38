"""The paper's two NCSN++M U-Nets, `cr` and `sb`."""
