"""One connector for each kind of endpoint other than plain HTTP, knowledge and providers."""
