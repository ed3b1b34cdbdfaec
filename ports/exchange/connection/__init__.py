"""The connection to a venue: signed REST calls, sockets that reconnect, the rate budget and the venue's clock."""
