"""How clients reach a dialect: over real sockets, or in memory for virtual time."""
