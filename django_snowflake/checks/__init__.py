"""System checks of the project as a whole. Those of one field are on the field."""
