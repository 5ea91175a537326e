"""Live sources: serial ports, MQTT brokers and Modbus devices."""
