package main

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-k8s/evenkeel/certs"
	"github.com/evenkeel-k8s/evenkeel/shared/cluster"
	"github.com/evenkeel-k8s/evenkeel/shared/config"
	"github.com/evenkeel-k8s/evenkeel/webhook"
)

func webhookCommand(in *invocation) *cobra.Command {
	return &cobra.Command{
		Use:   "webhook",
		Short: "Place pods and nodes as they are created",
		Long: `Serve /mutate-pods, /mutate-nodes, /mutate-namespaces and /lint-policies over TLS, and /healthz,
/readyz and /metrics on the health address. Settings are EVENKEEL_* environment variables; the chart sets them from its
values.`,
		Example: "  EVENKEEL_CERT_DIR=./tls EVENKEEL_WEBHOOK_ADDR=127.0.0.1:9443 evenkeel webhook",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			settings, settingsErr := config.LoadWebhook(in.environ)
			connection, clusterErr := cluster.Connect(in.kubeconfig, in.context)
			if err := errors.Join(settingsErr, clusterErr); err != nil {
				return err
			}
			log := newLogger(cmd.ErrOrStderr(), settings.LogLevel)
			log.Info("starting", "version", version)
			for _, problem := range settings.NodeProblems {
				log.Error(problem)
			}
			in.pace(webhookGrowth)
			certificates, err := openCertificates(settings, connection, log)
			if err != nil {
				return err
			}
			if err := webhook.Run(cmd.Context(), settings, connection, certificates, log); err != nil {
				return exit{exitFailed, err}
			}
			return nil
		},
	}
}

func openCertificates(settings config.Webhook, apiServer *rest.Config, log *slog.Logger) (webhook.Certificates, error) {
	if settings.CertDir == "" {
		return certs.NewKeeper(settings, apiServer, log)
	}
	folder, err := certs.OpenFolder(settings.CertDir, log)
	if err != nil {
		return nil, fmt.Errorf("EVENKEEL_CERT_DIR: %w", err)
	}
	return folder, nil
}
