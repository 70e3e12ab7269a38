"""The insides of containers: chunks, packets and their timestamps."""
