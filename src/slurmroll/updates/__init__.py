"""An update as it is requested, recorded and reported."""
