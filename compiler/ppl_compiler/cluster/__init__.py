"""One network on several processes or on Spark. Each worker takes a range of destinations, as packets are sent."""
