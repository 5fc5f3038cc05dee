"""What the readers of Word, PowerPoint, OpenDocument, RTF and spreadsheets share."""
