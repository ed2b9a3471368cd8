def pytest_addoption(parser):
    add = parser.getgroup("chaos").addoption
    add("--chaos-minutes", type=float, help="draw faults at random for this long, in place of the short form")
    add("--chaos-seed", type=int, help="for the load and the faults of such a run (default: a new one)")
