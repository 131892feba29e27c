"""What a request says, in English or Chinese: its words, numbers, dates, names and mood. No tool is known here."""
