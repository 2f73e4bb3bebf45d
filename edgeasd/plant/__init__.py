"""The run state and the speed, as the plant reports them."""
