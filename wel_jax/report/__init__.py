"""What people look at: terminal tables, spreadsheets, plots and the HTML page."""
