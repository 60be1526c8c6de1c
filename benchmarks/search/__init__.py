"""Compare kubetrial's search with its peers. `docs/search.md` has the method and the results."""
