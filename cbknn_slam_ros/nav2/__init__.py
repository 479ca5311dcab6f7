"""The two small programs that run beside Nav2: one starts it, and one takes its commands on."""
