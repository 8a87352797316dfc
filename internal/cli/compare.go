package cli

import (
	"context"
	"fmt"
	"time"

	"gatehouse/internal/config"
	"gatehouse/internal/upstream"
	"gatehouse/internal/upstream/catalog"
)

// compareVersions asks each version of a server that has several for its
// tools, and lists how they could break callers of the stable one.
func compareVersions(ctx context.Context, src config.Source, cfg *config.Config) (findings []string) {
	for _, s := range cfg.Servers {
		var stable *catalog.Catalog
		for i := 0; i < len(s.Versions) && len(s.Versions) > 1 && (i == 0 || stable != nil); i++ {
			v := s.Versions[i]
			listed, why := listVersion(ctx, v, cfg.Hidden(src))
			switch {
			case listed == nil:
				findings = append(findings, fmt.Sprintf("%s: version %q is not compared, because %s. `gatehouse status %[1]s` compares running versions.", s.Name, v.Name, why))
			case i == 0:
				stable = listed
			default:
				for _, change := range stable.Breaks(listed) {
					findings = append(findings, fmt.Sprintf("%s: version %q would break callers: %s", s.Name, v.Name, change))
				}
			}
		}
	}
	return findings
}

func listVersion(ctx context.Context, v *config.Version, hidden []string) (_ *catalog.Catalog, why string) {
	for _, connection := range v.Endpoints {
		if connection.Sandbox.Isolation == config.IsolationNone || connection.UsesWorkspace() {
			return nil, "check starts no program that is unconfined or needs a workspace"
		}
		report := upstream.Inspect(ctx, upstream.Inspection{Connection: connection, Hidden: hidden, Timeout: 10 * time.Second})
		if report.Catalog != nil {
			return report.Catalog, ""
		}
		why = fmt.Sprintf("its %s failed", report.Failed)
	}
	return nil, why
}
