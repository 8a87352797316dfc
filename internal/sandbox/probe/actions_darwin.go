package probe

func tryOnPlatform(action string) (string, error) { panic("unknown action " + action) }
