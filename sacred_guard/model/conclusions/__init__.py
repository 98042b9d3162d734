"""What the diagnosis concludes, as records with no English. `report/` puts them into words."""
