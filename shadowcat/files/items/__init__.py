"""Item tables read into a pool. `files.pool.build_pool` is the way in."""
