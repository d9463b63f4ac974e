package kubelet

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// relocate moves a path under one of the container's mounts into the pod's folder. Mounting for
// real would need root.
func (p *realPod) relocate(value string) string {
	for _, mount := range p.container().VolumeMounts {
		if value == mount.MountPath || strings.HasPrefix(value, mount.MountPath+"/") {
			return filepath.Join(p.dir, "root", value)
		}
	}
	return value
}

// mount brings the files of the container's Secret and ConfigMap volumes up to date.
func (p *realPod) mount(ctx context.Context) error {
	for _, mount := range p.container().VolumeMounts {
		i := slices.IndexFunc(p.pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })
		files, err := p.files(ctx, p.pod.Spec.Volumes[i].VolumeSource)
		if err != nil {
			return err
		}
		dir := p.relocate(mount.MountPath)
		if err := os.MkdirAll(dir, 0o750); err != nil {
			return err
		}
		for name, content := range files {
			if err := replaceFile(filepath.Join(dir, name), content); err != nil {
				return err
			}
		}
	}
	return nil
}

// files is empty for any other kind of volume.
func (p *realPod) files(ctx context.Context, source corev1.VolumeSource) (map[string][]byte, error) {
	core, files := p.kubelet.config.Client.CoreV1(), map[string][]byte{}
	switch {
	case source.Secret != nil:
		secret, err := core.Secrets(p.pod.Namespace).Get(ctx, source.Secret.SecretName, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		files = secret.Data
	case source.ConfigMap != nil:
		configMap, err := core.ConfigMaps(p.pod.Namespace).Get(ctx, source.ConfigMap.Name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		for name, text := range configMap.Data {
			files[name] = []byte(text)
		}
	}
	return files, nil
}

func replaceFile(path string, content []byte) error {
	if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, content) {
		return nil
	}
	if err := os.WriteFile(path+".new", content, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
