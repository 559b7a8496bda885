package hosted

// GetConfig exposes a client's configuration to the external tests.
func GetConfig(client *Client) Config { return client.config }
