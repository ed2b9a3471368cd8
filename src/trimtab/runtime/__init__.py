"""The controller runtime. Authors import it through `trimtab`."""
