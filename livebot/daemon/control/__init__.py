"""Control of a running bot, over a socket in its state folder: one JSON line in, one out."""
