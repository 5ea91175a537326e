"""What other systems are told: Prometheus, Home Assistant, InfluxDB, webhooks, and a fleet on one broker."""
