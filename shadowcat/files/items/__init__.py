"""Item tables read into a pool. `pool.build_pool` is the way in."""
