"""What a successful answer says inside its body: that it is an error after all, or one page of several."""
